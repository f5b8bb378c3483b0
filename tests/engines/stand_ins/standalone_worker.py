"""For vLLM's --worker-cls: on x86, the model runner and the filters that other CPUs get."""

from vllm.platforms import current_platform
from vllm.v1.worker.cpu_worker import CPUWorker


class Worker(CPUWorker):
    def init_device(self):
        from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_cpu
        from vllm.v1.worker.cpu import sampler

        type(current_platform).uses_standalone_cpu_model_runner = classmethod(lambda cls: True)
        sampler.apply_top_k_top_p = lambda logits, k, p, **_: apply_top_k_top_p_cpu(logits, k, p)
        super().init_device()


class ChangedWorker(Worker):
    """The worker of a vLLM release whose sampler is called in another way."""

    def init_device(self):
        from vllm.v1.worker.cpu.sampler import CPUSampler

        CPUSampler.sample = lambda self, rows: None
        super().init_device()
