# _monitoring.tpl turns `rows` into Grafana's panels. Each query stands under its legend.
uid: maar
title: Maar
tags: [maar, volcano]
schemaVersion: 39
graphTooltip: 1
refresh: 1m
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, label: Prometheus, type: datasource, query: prometheus}
    - name: queue
      label: Queue
      type: query
      datasource: {type: prometheus, uid: "${datasource}"}
      query: label_values(maar_queue_info, queue_name)
      refresh: 2
      sort: 1
      multi: true
      includeAll: true
      allValue: .*
      current: {text: All, value: $__all}
rows:
  - type: stat
    height: 4
    panels:
      - title: Leaders
        unit: none
        queries:
          "{{component}}": sum by (component) (maar_leader)
      - title: Waiting gangs
        unit: short
        queries:
          gangs: sum(maar_waiting_gangs{queue_name=~"$queue"})
      - title: Waiting pods
        unit: short
        queries:
          pods: sum(maar_waiting_pods{queue_name=~"$queue"})
      - title: Longest wait
        unit: s
        queries:
          wait: max(maar_longest_wait_seconds{queue_name=~"$queue"})
  - type: timeseries
    height: 8
    panels:
      - title: Waiting gangs by reason
        unit: short
        queries:
          "{{reason}}": sum by (reason) (maar_waiting_gangs{queue_name=~"$queue"}) > 0
      - title: Waiting gangs by queue
        unit: short
        queries:
          "{{queue_name}}": label_replace(sum by (queue_name) (maar_waiting_gangs{queue_name=~"$queue"}), "queue_name", "(missing)", "queue_name", "")
      - title: Waits of the gangs that started
        unit: s
        queries:
          median: histogram_quantile(0.5, sum by (le) (rate(maar_gang_wait_seconds_bucket{queue_name=~"$queue"}[$__rate_interval])))
          95th percentile: histogram_quantile(0.95, sum by (le) (rate(maar_gang_wait_seconds_bucket{queue_name=~"$queue"}[$__rate_interval])))
  - type: timeseries
    height: 8
    panels:
      - title: CPU by queue
        unit: short
        queries:
          "{{queue_name}}": max by (queue_name) (volcano_queue_allocated_milli_cpu{queue_name=~"$queue"}) / 1000
          "{{queue_name}} deserves": max by (queue_name) (volcano_queue_deserved_milli_cpu{queue_name=~"$queue"}) / 1000
      - title: Memory by queue
        unit: bytes
        queries:
          "{{queue_name}}": max by (queue_name) (volcano_queue_allocated_memory_bytes{queue_name=~"$queue"})
          "{{queue_name}} deserves": max by (queue_name) (volcano_queue_deserved_memory_bytes{queue_name=~"$queue"})
      - title: Devices by queue
        unit: short
        queries:
          "{{queue_name}} {{resource}}": max by (queue_name, resource) (volcano_queue_allocated_scalar_resources{queue_name=~"$queue", resource=~".+/.+"}) / 1000
  - type: timeseries
    height: 8
    panels:
      - title: Cluster allocated
        unit: percentunit
        queries:
          "{{resource}}": max by (resource) (maar_cluster_allocated) / max by (resource) (maar_cluster_capacity > 0)
      - title: PodGroups
        unit: short
        queries:
          Pending: sum(volcano_queue_pod_group_pending_count{queue_name=~"$queue"})
          Inqueue: sum(volcano_queue_pod_group_inqueue_count{queue_name=~"$queue"})
          Running: sum(volcano_queue_pod_group_running_count{queue_name=~"$queue"})
          Unknown: sum(volcano_queue_pod_group_unknown_count{queue_name=~"$queue"})
      - title: Pods evicted a minute
        unit: short
        queries:
          "{{cause}}": 60 * sum by (cause) (rate(maar_evicted_pods_total{queue_name=~"$queue"}[$__rate_interval]))
  - type: bargauge
    height: 6
    options: {orientation: horizontal, displayMode: basic, text: {titleSize: 14, valueSize: 14}}
    panels:
      - title: Core-hours in this period
        unit: short
        queries:
          "{{queue_name}}": sum by (queue_name) (increase(maar_queue_resource_seconds_total{queue_name=~"$queue", resource="cpu"}[$__range])) / 3600
      - title: Device-hours in this period
        unit: short
        queries:
          "{{queue_name}} {{resource}}": sum by (queue_name, resource) (increase(maar_queue_resource_seconds_total{queue_name=~"$queue", resource=~".+/.+"}[$__range])) / 3600
  - type: timeseries
    height: 8
    panels:
      - title: Pods bound a second
        unit: short
        queries:
          bound: sum(rate(volcano_task_scheduling_latency_milliseconds_count{stage="Bound"}[$__rate_interval]))
          "{{kind}} errors": sum by (kind) (rate(maar_scheduler_errors_total[$__rate_interval]))
      - title: From a pod's creation to its bind
        unit: ms
        queries:
          median: histogram_quantile(0.5, sum by (le) (rate(volcano_task_scheduling_latency_milliseconds_bucket{stage="Bound"}[$__rate_interval])))
          99th percentile: histogram_quantile(0.99, sum by (le) (rate(volcano_task_scheduling_latency_milliseconds_bucket{stage="Bound"}[$__rate_interval])))
      - title: The leaders' CPU
        unit: percentunit
        queries:
          "{{component}}": rate(process_cpu_seconds_total[$__rate_interval]) * on (job, instance) group_left (component) (maar_leader == 1)
      - title: The leaders' memory
        unit: bytes
        queries:
          "{{component}}": process_resident_memory_bytes * on (job, instance) group_left (component) (maar_leader == 1)
