# A gang of four pods with 2 GPUs each. Beside pretrain only two would fit, so none starts.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: finetune
spec:
  queue: research
  minAvailable: 4
  tasks:
    - name: worker
      replicas: 4
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 4s
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "4"]
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {nvidia.com/gpu: 2}
