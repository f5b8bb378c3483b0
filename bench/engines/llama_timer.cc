// Preloaded before all else, this adds up the time that a shared llama-server spends after the
// model: on sampling, the grammar and the probabilities. The sum is the first 8 bytes of
// $LLAMA_TIMER_FILE.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <llama.h>
#include <sys/mman.h>
#include <vector>

static int64_t *map_nanoseconds() {
    const char *path = getenv("LLAMA_TIMER_FILE");
    void *sum = mmap(nullptr, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED,
                     open(path ? path : "", O_RDWR), 0);
    if (sum == MAP_FAILED)
        abort();
    return static_cast<int64_t *>(sum);
}

static int64_t *const nanoseconds = map_nanoseconds();

class timer {
    bool counts;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  public:
    explicit timer(bool counts = true) : counts(counts) {}
    ~timer() {
        if (counts)
            *nanoseconds +=
                std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    }
};

template <class Function> static Function *next(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

struct common_sampler;
using candidates = std::vector<llama_token_data>;

llama_token common_sampler_sample(common_sampler *sampler, llama_context *llama, int position,
                                  bool first) {
    static auto *real = next<decltype(common_sampler_sample)>(
        "_Z21common_sampler_sampleP14common_samplerP13llama_contextib");
    timer running;
    return real(sampler, llama, position, first);
}

void common_sampler_accept(common_sampler *sampler, llama_token token, bool is_generated) {
    static auto *real =
        next<decltype(common_sampler_accept)>("_Z21common_sampler_acceptP14common_samplerib");
    timer running{is_generated};
    real(sampler, token, is_generated);
}

candidates get_token_probabilities(llama_context *llama, int position, size_t count) {
    static auto *real =
        next<decltype(get_token_probabilities)>("_Z23get_token_probabilitiesP13llama_contextim");
    timer running;
    return real(llama, position, count);
}

// ---- What the built-in's patch calls from the server ----

struct tkd_server_step {
    void add(common_sampler *sampler, int position);
    void draw();
};

void tkd_server_step::add(common_sampler *sampler, int position) {
    static auto *real =
        next<void(void *, common_sampler *, int)>("_ZN15tkd_server_step3addEP14common_sampleri");
    timer running;
    real(this, sampler, position);
}

void tkd_server_step::draw() {
    static auto *real = next<void(void *)>("_ZN15tkd_server_step4drawEv");
    timer running;
    real(this);
}

bool tkd_server_probs(llama_context *llama, int position, llama_token token, size_t count,
                      float &probability, candidates &best) {
    static auto *real = next<decltype(tkd_server_probs)>(
        "_Z16tkd_server_probsP13llama_contextiimRfRSt6vectorI16llama_token_dataSaIS3_EE");
    timer running;
    return real(llama, position, token, count, probability, best);
}
