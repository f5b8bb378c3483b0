/* What to do with a file that is not .npy. It goes by content, since a pipe has no name. */
#include "header.h"

#include <ctype.h>
#include <string.h>

#define SAVE(array) "numpy.save('logits.npy', " array ")"
#define SAVE_TENSOR(tensor) SAVE(tensor ".detach().float().cpu().numpy()")
#define PICKLE "it is a pickle. Load it in Python, and save the logits with numpy.save"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long sentences are split. */
static const struct {
    const char *signature, *advice;
} formats[] = {
    {"PK\x03\x04",
     "it is a zip archive. Convert an .npz with " SAVE(
         "numpy.load(FILE)[NAME]") ", or PyTorch's .pt or .bin with " SAVE_TENSOR("torch.load("
                                                                                  "FILE)")},
    {"\x80\x02\x8a\x0a",
     "it is a PyTorch pickle. Convert it with " SAVE_TENSOR("torch.load(FILE)")},
    {"\x80\x04\x95", PICKLE},
    {"\x80\x05\x95", PICKLE},
    {"GGUF", "it is GGUF, which holds a model. Run the model, and save its logits with numpy.save"},
    {"\x1f\x8b\x08", "it is compressed. Try: gzip -dc FILE | tokendraw sample -"},
    {"\x28\xb5\x2f\xfd", "it is compressed. Try: zstd -dc FILE | tokendraw sample -"},
    {"\xfd"
     "7zXZ",
     "it is compressed. Try: xz -dc FILE | tokendraw sample -"},
    {"BZh", "it is compressed. Try: bzip2 -dc FILE | tokendraw sample -"},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static bool starts_with(const unsigned char *start, size_t size, const char *signature) {
    return size >= strlen(signature) && memcmp(start, signature, strlen(signature)) == 0;
}

/* A 64-bit length, then that much JSON. */
static bool is_safetensors(const unsigned char *start, size_t size) {
    return size >= 9 && memcmp(start + 4, "\0\0\0\0{", 5) == 0;
}

/* About one byte in ten of raw floats is a control character. */
static bool is_text(const unsigned char *start, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl(start[i]) && !isspace(start[i]))
            return false;
    return true;
}

const char *npy_advice(const unsigned char *start, size_t size) {
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (starts_with(start, size, formats[i].signature))
            return formats[i].advice;
    if (is_safetensors(start, size))
        return "it is safetensors. If it holds logits, convert it with " SAVE_TENSOR(
            "safetensors.torch.load_file(FILE)[NAME]");
    if (!is_text(start, size))
        return "if it holds raw float32, V to a row, convert it with " SAVE(
            "numpy.fromfile(FILE, 'float32').reshape(-1, V)");
    if (*start == '[' || *start == '{')
        return "it looks like JSON. Convert a list of rows with " SAVE(
            "numpy.float32(json.load(open(FILE)))");
    return "it is text. Convert it with " SAVE(
        "numpy.loadtxt(FILE)") ", and give loadtxt delimiter=',' for CSV";
}
