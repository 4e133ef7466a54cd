# Two partitions of two pods. Each partition stays in one rack, and the Job in one spine.
# On the local cluster:
#   maar up --nodes 8 --nodes-per-rack 2
#   kubectl patch schedulerconfig default --type=merge \
#     -p '{"spec": {"topologyLabels": ["example.com/spine", "example.com/rack"]}}'
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: partitions
spec:
  networkTopology: {mode: hard, highestTierName: example.com/spine}
  tasks:
    - name: worker
      replicas: 4
      partitionPolicy:
        totalPartitions: 2
        partitionSize: 2
        # One is enough to start. The other joins when a whole rack is free.
        minPartitions: 1
        networkTopology: {mode: hard, highestTierName: example.com/rack}
      policies:
        # The other partition runs on.
        - events: [PodFailed, PodEvicted]
          action: RestartPartition
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: busybox
              command: [sleep, infinity]
              resources:
                limits: {nvidia.com/gpu: 4}
