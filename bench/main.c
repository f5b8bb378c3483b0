/* Times the jobs on standard input, one a line, with tabs between the fields:
 *
 *     NAME SECONDS SAMPLER SOURCE VOCAB ROWS DTYPE THREADS EXTRA [options of `tokendraw sample`]
 *
 * With --samplers it lists the samplers, and with --version it names the library. With --dump it
 * writes the first job's pool. Any other flag is Google Benchmark's. */
#include "bench.h"

#include <stdlib.h>

#define FIXED_FIELDS 9
#define MOST_FIELDS 64

static job *read_job(const char **name, double *seconds) {
    enum { LONGEST = 8192 };
    char *line = allocate(LONGEST, 1), *fields[MOST_FIELDS];
    if (!fgets(line, LONGEST, stdin))
        return NULL;
    int count = 0;
    for (char *field = strtok(line, "\t\n"); field && count < MOST_FIELDS;
         field = strtok(NULL, "\t\n"))
        fields[count++] = field;
    if (count < FIXED_FIELDS)
        quit("a job needs %d fields with tabs between them: see bench/main.c", FIXED_FIELDS);
    job *work = allocate(1, sizeof *work);
    *name = fields[0];
    *seconds = strtod(fields[1], NULL);
    *work = (job){.sampler = fields[2],
                  .source = fields[3],
                  .vocab = strtoul(fields[4], NULL, 10),
                  .rows = strtoul(fields[5], NULL, 10),
                  .dtype = strcmp(fields[6], "f16") == 0    ? TKD_F16
                           : strcmp(fields[6], "bf16") == 0 ? TKD_BF16
                                                            : TKD_F32,
                  .threads = (uint32_t)strtoul(fields[7], NULL, 10),
                  .extra = fields[8],
                  .options = parse_options(count - FIXED_FIELDS, fields + FIXED_FIELDS)};
    return work;
}

int main(int count, char **arguments) {
    const char *name;
    double seconds;
    if (count == 2 && strcmp(arguments[1], "--version") == 0)
        return puts(tkd_version()) < 0;
    if (count == 2 && strcmp(arguments[1], "--samplers") == 0) {
        for (size_t i = 0; tkd_backend_name(i); i++)
            puts(tkd_backend_name(i));
#ifdef HAVE_LLAMA
        puts("llama.cpp\nllama.cpp-nofill");
#endif
        return 0;
    }
    for (job *work; (work = read_job(&name, &seconds));) {
        if (count == 2 && strcmp(arguments[1], "--dump") == 0) {
            const pool *from = pool_for(work);
            return fwrite(from->logits, from->row_bytes, from->rows, stdout) != from->rows;
        }
        shim_register(name, has_rival(work) ? compare : measure, work, seconds);
    }
    return shim_main(count, arguments);
}
