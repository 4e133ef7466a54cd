# An ordinary Deployment, held to a Queue's quota. Its two pods start together or not at all.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: serving
spec:
  capability: {cpu: "4", memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    scheduling.volcano.sh/group-min-member: "2"
spec:
  replicas: 2
  strategy:
    # So that each revision starts as a whole gang.
    rollingUpdate: {maxSurge: 100%}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        scheduling.volcano.sh/queue-name: serving
    spec:
      schedulerName: volcano
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: "1", memory: 256Mi}
