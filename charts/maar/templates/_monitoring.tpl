{{/* Takes a list: the root context, the object's name, and labels that metrics.labels overrides. */}}
{{- define "maar.monitoringMetadata" -}}
{{- $metadata := include "maar.metadata" (initial .) | fromYaml -}}
{{- $labels := merge $metadata.labels ((first .).Values.metrics.labels | default dict) (last .) -}}
{{ set $metadata "labels" $labels | toJson }}
{{- end }}

{{/* Takes the root context. Lays out the rows of monitoring/dashboard.yaml, in Grafana's JSON. */}}
{{- define "maar.dashboard" -}}
{{- $board := .Files.Get "monitoring/dashboard.yaml" | fromYaml -}}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" -}}
{{- $panels := list -}}
{{- $y := 0 -}}
{{- range $row := $board.rows -}}
  {{- $width := div 24 (len $row.panels) -}}
  {{- range $column, $panel := $row.panels -}}
    {{- $targets := list -}}
    {{- range $legend, $query := $panel.queries -}}
      {{- $target := dict "refId" (print "Q" (len $targets)) "expr" $query "legendFormat" $legend -}}
      {{- $targets = append $targets (set $target "instant" (ne $row.type "timeseries")) -}}
    {{- end -}}
    {{- $panels = append $panels (dict
      "id" (add1 (len $panels))
      "type" $row.type
      "title" $panel.title
      "datasource" $source
      "targets" $targets
      "options" ($row.options | default dict)
      "fieldConfig" (dict "defaults" (dict "unit" $panel.unit "min" 0 "color" (dict "mode" "palette-classic")) "overrides" list)
      "gridPos" (dict "x" (mul $column $width) "y" $y "w" $width "h" $row.height)
    ) -}}
  {{- end -}}
  {{- $y = add $y $row.height -}}
{{- end -}}
{{ set (omit $board "rows") "panels" $panels | toPrettyJson }}
{{- end }}
