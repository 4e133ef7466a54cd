# It needs no GPU, so the waiting gang does not hold it up.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: report
spec:
  queue: analytics
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 3s
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "3"]
              resources:
                requests: {cpu: "2", memory: 4Gi}
