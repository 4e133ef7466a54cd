# Needs three of the local cluster's nodes at once: `maar up --nodes 0 --autoscale 4`.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: burst
spec:
  tasks:
    - name: worker
      replicas: 3
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 20s
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              resources:
                limits: {nvidia.com/gpu: 4}
