{{- $component := list . "operator" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
---
{{ include "maar.deployment" $component }}
      containers:
        - {{- include "maar.container" $component | nindent 10 }}
            {{- if (.Values.metrics).enabled }}
            - --enable-metrics
            {{- end }}
            {{- if not .Values.applyCrds }}
            - --no-apply-crds
            {{- end }}
            - --controller-configmap={{ include "maar.controllerConfigMap" . }}
            {{- if .Values.scheduler.preemption }}
            - --preemption
            {{- end }}
            {{- if .Values.scheduler.config }}
            - --scheduler-conf=/etc/maar/volcano-scheduler.conf
            {{- end }}
            {{- range .Values.scheduler.allowUrls }}
            - {{ print "--allow-url=" . | quote }}
            {{- end }}
            {{- if .Values.scheduler.tlsSecrets }}
            - --allow-url=file:///etc/maar-tls
            {{- end }}
            {{- if .Values.scheduler.pluginsConfigMap }}
            - --plugins-dir=/etc/maar-plugins
            {{- end }}
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: DEBUG_SOCKET_DIR, value: /tmp/socks}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: socks, mountPath: /tmp/socks}
            {{- if .Values.scheduler.config }}
            - {name: scheduler-conf, mountPath: /etc/maar, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .Values.scheduler.tlsSecrets }}
            - {name: tls-{{ $index }}, mountPath: /etc/maar-tls/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- if .Values.scheduler.pluginsConfigMap }}
            - {name: plugins, mountPath: /etc/maar-plugins, readOnly: true}
            {{- end }}
      volumes:
        {{- with .Values.scheduler.pluginsConfigMap }}
        # Optional, so that deleting it costs the plugins and not the scheduler.
        - {name: plugins, configMap: {name: {{ quote . }}, optional: true}}
        {{- end }}
        {{- range $index, $secret := .Values.scheduler.tlsSecrets }}
        - {name: tls-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        - name: socks
          {{- if .Values.logSocket.hostMount }}
          hostPath: {path: /tmp/socks, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        # Python loads an extender's TLS key only from a file, and the root file system is read-only.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        {{- if .Values.scheduler.config }}
        - name: scheduler-conf
          configMap:
            name: {{ .Release.Name }}-scheduler
        {{- end }}
{{- if .Values.scheduler.config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "maar.metadata" (list . "scheduler") | nindent 2 }}
data:
  volcano-scheduler.conf: {{ toJson .Values.scheduler.config }}
{{- end }}
{{- with (.Values.topologyDiscovery).config }}
{{- if $.Values.topologyDiscovery.configMap }}
{{- fail "topologyDiscovery: set config or configMap, not both" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "maar.controllerConfigMap" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "maar.labels" $ | nindent 4 }}
data:
  volcano-controller.conf: {{ toJson . }}
{{- end }}
{{- include "maar.budget" $component }}
