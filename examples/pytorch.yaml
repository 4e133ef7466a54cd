# Four PyTorch processes add up their ranks. The pytorch plugin gives each one MASTER_ADDR,
# MASTER_PORT, WORLD_SIZE and RANK, which is all that init_process_group needs.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pytorch
spec:
  plugins:
    pytorch: []
  policies:
    # The others cannot go on without a member, so all start again.
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      template: &trainer
        metadata:
          annotations:
            # Only the local cluster's simulated nodes read this.
            maar.dev/simulated-run-time: 2s
        spec:
          restartPolicy: Never
          containers:
            - name: trainer
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command:
                - python
                - -c
                - |
                  import torch
                  import torch.distributed as dist

                  dist.init_process_group("gloo")
                  total = torch.tensor(dist.get_rank())
                  dist.all_reduce(total)
                  print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the sum is {total}")
                  dist.destroy_process_group()
              resources:
                requests: {cpu: "1", memory: 1Gi}
    - name: worker
      replicas: 3
      template: *trainer
