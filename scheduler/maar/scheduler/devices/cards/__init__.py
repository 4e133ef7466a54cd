"""Cards that pods share, as Volcano's vGPU and gpu-share device plugins register them."""
