# An afternoon's work. No node can hold the pod of too-wide.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pretrain
  annotations: {maar.dev/simulated-arrival: 0m}
spec:
  queue: research
  runningEstimate: 120m
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 32, nvidia.com/gpu: 8}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep-1
  annotations: {maar.dev/simulated-arrival: 2m}
spec:
  queue: research
  runningEstimate: 70m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep-2
  annotations: {maar.dev/simulated-arrival: 4m}
spec:
  queue: research
  runningEstimate: 80m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep-3
  annotations: {maar.dev/simulated-arrival: 6m}
spec:
  queue: research
  runningEstimate: 90m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep-4
  annotations: {maar.dev/simulated-arrival: 8m}
spec:
  queue: research
  runningEstimate: 100m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ranker
  annotations: {maar.dev/simulated-arrival: 20m}
spec:
  queue: product
  runningEstimate: 45m
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: embeddings
  annotations: {maar.dev/simulated-arrival: 30m}
spec:
  queue: analytics
  runningEstimate: 35m
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: too-wide
  annotations: {maar.dev/simulated-arrival: 40m}
spec:
  queue: research
  runningEstimate: 60m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 64, nvidia.com/gpu: 16}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: search
  annotations: {maar.dev/simulated-arrival: 55m}
spec:
  queue: product
  runningEstimate: 50m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: forecast
  annotations: {maar.dev/simulated-arrival: 75m}
spec:
  queue: analytics
  runningEstimate: 40m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ablation
  annotations: {maar.dev/simulated-arrival: 90m}
spec:
  queue: research
  runningEstimate: 60m
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: distill
  annotations: {maar.dev/simulated-arrival: 110m}
spec:
  queue: product
  runningEstimate: 55m
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: report
  annotations: {maar.dev/simulated-arrival: 130m}
spec:
  queue: analytics
  runningEstimate: 25m
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: evaluate
  annotations: {maar.dev/simulated-arrival: 150m}
spec:
  queue: research
  runningEstimate: 30m
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          containers:
            - {name: main, image: trainer, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
