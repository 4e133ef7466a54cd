{{- $component := list . "webhook" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
spec:
  selector:
    {{- include "maar.selector" $component | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels:
      {{- include "maar.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "maar.selector" $component | nindent 8 }}
    spec:
      {{- include "maar.pod" $component | nindent 6 }}
      containers:
        - {{- include "maar.container" $component | nindent 10 }}
            - --name={{ .Release.Name }}-webhook
            - --port={{ .Values.webhook.port }}
            {{- if .Values.webhook.url }}
            - --host={{ (urlParse .Values.webhook.url).hostname }}
            {{- else }}
            - --host={{ .Release.Name }}-webhook.{{ .Release.Namespace }}.svc
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
          lifecycle:
            # The API server keeps calling a stopping pod until it sees the endpoint go.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Python loads a TLS key only from a file, and the root file system is read-only.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- if gt (int .Values.webhook.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "maar.selector" $component | nindent 6 }}
{{- end }}
