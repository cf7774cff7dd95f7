# Rules for Prometheus. They need no particular job names, and take all that is scraped for one deployment.
groups:
  - name: reins
    rules:
      - alert: ReinsAbsent
        expr: absent(reins_config_digest)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No process of Reins is being scraped.}
      - alert: ReinsReplicaDown
        expr: up == 0 and on (job, instance) last_over_time(reins_config_digest[1h])
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: ReinsRestarting
        expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) reins_config_digest
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps restarting. Look for an out-of-memory kill."}

      - alert: ReinsConfigFault
        expr: max by (reins_tenant) (reins_config_fault) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The config file of {{ $labels.reins_tenant }} has a fault. Run reins config check."}
      - alert: ReinsTenantHasNoConfig
        expr: max by (reins_tenant) (reins_config_missing) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.reins_tenant }} is refused until its file is mended."}
      - alert: ReinsConfigsDiffer
        expr: max(reins_config_digest) != min(reins_config_digest)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The processes have different configs in force.}

      - alert: ReinsTurnsFailing
        expr: >-
          sum by (reins_tenant) (increase(reins_turns_total{reins_stop_reason=~"failed|interrupted"}[15m])) > 5
          and sum by (reins_tenant) (rate(reins_turns_total{reins_stop_reason=~"failed|interrupted"}[15m]))
          > 0.2 * sum by (reins_tenant) (rate(reins_turns_total[15m]))
        labels: {severity: warning}
        annotations: {summary: "Over a fifth of the turns of {{ $labels.reins_tenant }} fail. The log has a line for each."}
      - alert: ReinsModelFailing
        expr: >-
          sum by (reins_backend) (rate(gen_ai_client_operation_duration_seconds_count{error_type!~"|cancelled"}[10m]))
          > 0.2 * sum by (reins_backend) (rate(gen_ai_client_operation_duration_seconds_count[10m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over a fifth of the requests to backend {{ $labels.reins_backend }} fail."}
      - alert: ReinsCallsFailing
        expr: >-
          sum(rate(rpc_server_call_duration_seconds_count{rpc_method=~"reins.v1.*", rpc_response_status_code=~"INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
          > 0.05 * sum(rate(rpc_server_call_duration_seconds_count{rpc_method=~"reins.v1.*"}[5m]))
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Over 5% of calls fail on the server's side.}
      - alert: ReinsCredentialsRefused
        expr: sum(rate(rpc_server_call_duration_seconds_count{rpc_method=~"reins.*", rpc_response_status_code="UNAUTHENTICATED"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Credentials are refused every second. The log has each caller's address.}
      - alert: ReinsTenantAtQuota
        expr: sum by (reins_tenant) (rate(rpc_server_call_duration_seconds_count{rpc_method=~"reins.v1.*", rpc_response_status_code="RESOURCE_EXHAUSTED"}[10m])) > 0
        for: 15m
        labels: {severity: info}
        annotations: {summary: "{{ $labels.reins_tenant }} keeps meeting a quota. Run reins quotas --tenant {{ $labels.reins_tenant }}."}

      - alert: ReinsWebhookBehind
        expr: max by (reins_tenant, reins_webhook) (reins_webhook_delay_seconds) > 900
        labels: {severity: warning}
        annotations: {summary: "Webhook {{ $labels.reins_webhook }} of {{ $labels.reins_tenant }} is over 15 minutes behind."}
      - alert: ReinsWebhookHasNoSecret
        expr: max by (reins_tenant, reins_webhook) (reins_webhook_usable) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No replica has the secret of webhook {{ $labels.reins_webhook }} of {{ $labels.reins_tenant }}."}
      - alert: ReinsWebhookLostEvents
        # The second half is for a loss that comes before a new process is first scraped.
        expr: >-
          sum by (reins_tenant, reins_webhook) (increase(reins_webhook_losses_total[1h]) > 0
          or reins_webhook_losses_total > 0 unless reins_webhook_losses_total offset 1h)
        labels: {severity: critical}
        annotations: {summary: "Webhook {{ $labels.reins_webhook }} of {{ $labels.reins_tenant }} has lost events."}

      - alert: ReinsDiskLow
        expr: max by (instance) (reins_disk_free_bytes < 2 * reins_disk_reserve_bytes)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A disk of {{ $labels.instance }} is near its reserve, at which commands are ended."}
      - alert: ReinsTenantDiskNearQuota
        expr: max by (reins_tenant) (reins_tenant_disk_bytes / reins_tenant_disk_quota_bytes) > 0.9
        for: 15m
        labels: {severity: info}
        annotations: {summary: "{{ $labels.reins_tenant }} has used 90% of its disk."}
      - alert: ReinsCommandsEndedAtReserve
        expr: >-
          sum by (reins_cause) (increase(reins_commands_ended_total{reins_cause=~".*_reserve"}[15m]) > 0
          or reins_commands_ended_total{reins_cause=~".*_reserve"} unless reins_commands_ended_total offset 15m)
        labels: {severity: warning}
        annotations: {summary: "Commands were ended at the server's {{ $labels.reins_cause }}. Add room, or lower the quotas."}
