# Alert rules for `jobtop metrics`. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: jobtop
    rules:
      # A forecast already rests on a sustained rise, so waiting longer would only spend the warning.
      # One from an old sample says nothing about now: JobtopStale fires instead.
      - alert: JobtopOomImminent
        expr: >-
          jobtop_limit_oom_seconds < 10 * 60
          unless on (job, instance) time() - jobtop_sample_timestamp_seconds > 5 * 60
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.name }} is full in about {{ $value | humanizeDuration }}"
          description: "Run jobtop on that host to see which process grows."

      - alert: JobtopJobOomSoon
        expr: >-
          jobtop_job_oom_seconds < 60 * 60
          unless on (job, instance) time() - jobtop_sample_timestamp_seconds > 5 * 60
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }}: {{ $labels.job_id }} ({{ $labels.job_name }}) of {{ $labels.user }}
            reaches a limit in about {{ $value | humanizeDuration }}

      # The finding lasts 10 minutes.
      - alert: JobtopOomKilled
        expr: jobtop_findings{kind="oom-killed"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: the kernel killed a process for want of memory"

      - alert: JobtopGpuUnavailable
        expr: jobtop_findings{kind="gpu-unavailable"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: a GPU or its driver does not answer"

      # Throttling is a finding only once it has lasted, and an Xid stays one for 10 minutes.
      - alert: JobtopGpuFault
        expr: jobtop_findings{kind="gpu-fault"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: a GPU has failed, or is throttled by heat or the power brake"
          description: "`jobtop check --kind gpu-fault` on that host names the GPU and the jobs that it hurts."

      - alert: JobtopWaste
        expr: jobtop_findings{kind=~"orphans|stuck|idle-gpu|unallocated|shm-leftovers"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $value }} findings of kind {{ $labels.kind }}"
          description: "`jobtop check --kind {{ $labels.kind }}` on that host gives the evidence and the remedy."

      # node_exporter goes on serving a text file after its writer has died.
      - alert: JobtopStale
        expr: time() - jobtop_sample_timestamp_seconds > 5 * 60
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: jobtop's last sample is {{ $value | humanizeDuration }} old"
