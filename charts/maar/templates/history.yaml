{{- if .Values.history.enabled }}
{{- $component := list . "history" -}}
{{- $secret := .Values.history.database.existingSecret -}}
{{- $persistence := .Values.history.persistence }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
---
{{ include "maar.role" (list . "ClusterRole" "history") }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  # A namespace is told nothing of an earlier one with its name.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  # It patches a query itself only to remove finalizers.
  - apiGroups: [maar.dev]
    resources: [historyqueries, clusterhistoryqueries]
    verbs: [list, watch, patch, delete]
  - apiGroups: [maar.dev]
    resources: [historyqueries/status, clusterhistoryqueries/status]
    verbs: [patch]
---
{{ include "maar.binding" (list . "ClusterRole" "history" "history") }}
{{- if not (or $secret $persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $persistence.size }}
{{- end }}
---
{{ include "maar.deployment" $component }}
      containers:
        - {{- include "maar.container" $component | nindent 10 }}
            - --retention={{ .Values.history.retention }}
            {{- range include "maar.schedulerNames" . | fromJsonArray }}
            - {{ print "--scheduler-name=" . | quote }}
            {{- end }}
          {{- if $secret }}
          env:
            - name: MAAR_HISTORY_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote $secret }}
                  key: {{ quote .Values.history.database.key }}
          {{- else }}
            - --database-file=/var/lib/maar/history.db
          volumeMounts:
            - {name: database, mountPath: /var/lib/maar}
      volumes:
        - name: database
          persistentVolumeClaim:
            claimName: {{ $persistence.existingClaim | default (print .Release.Name "-history") | quote }}
          {{- end }}
{{- end }}
