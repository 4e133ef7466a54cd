{{- $certManager := .Values.webhook.tls.certManager -}}
{{- if $certManager.enabled -}}
{{- $component := list . "webhook" -}}
{{- $host := include "maar.webhookHost" . -}}
# No CA injection: the webhook publishes each new CA itself, before it serves the certificate.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
spec:
  secretName: {{ include "maar.suppliedSecret" . }}
  {{ regexMatch "^[0-9.]+$|:" $host | ternary "ipAddresses" "dnsNames" }}: [{{ quote $host }}]
  usages: [digital signature, key encipherment, server auth]
  privateKey:
    rotationPolicy: Always
  {{- if $certManager.issuerRef }}
  issuerRef: {{ toJson $certManager.issuerRef }}
  {{- else }}
  # A certificate that signs itself needs a subject, to have an issuer's name.
  commonName: maar-webhook
  issuerRef:
    name: {{ .Release.Name }}-webhook
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
spec:
  selfSigned: {}
  {{- end }}
{{- end }}
