# Six workers, each with about a quarter of a card. Try it: maar up --gpu-mode vgpu
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep
spec:
  tasks:
    - name: worker
      replicas: 6
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 10m
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                limits:
                  volcano.sh/vgpu-number: 1
                  volcano.sh/vgpu-memory: 20000 # MiB
                  volcano.sh/vgpu-cores: 25 # percent
