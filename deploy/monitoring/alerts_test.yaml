# promtool test rules deploy/monitoring/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a deployment that is well raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="a"}', values: 1x90}
      - {series: 'up{job="other", instance="not-reins"}', values: 0x90}
      - {series: 'reins_config_digest{job="a", instance="a"}', values: 7x90}
      - {series: 'reins_config_digest{job="b", instance="b"}', values: 7x90}
      - {series: 'reins_config_fault{reins_tenant="a"}', values: 0x90}
      - {series: 'reins_turns_total{reins_tenant="a", reins_stop_reason="completed"}', values: 0+20x90}
      - {series: 'reins_turns_total{reins_tenant="a", reins_stop_reason="failed"}', values: 0+1x90}
      - {series: 'gen_ai_client_operation_duration_seconds_count{reins_backend="main"}', values: 0+9x90}
      - {series: 'gen_ai_client_operation_duration_seconds_count{reins_backend="main", error_type="cancelled"}', values: 0+9x90}
      - {series: 'reins_webhook_usable{instance="a", reins_tenant="a", reins_webhook="bot"}', values: 1x90}
      - {series: 'reins_webhook_usable{instance="b", reins_tenant="a", reins_webhook="bot"}', values: 0x90}
      - {series: 'reins_webhook_losses_total{reins_tenant="a", reins_webhook="bot"}', values: 0x90}
      - {series: 'reins_disk_free_bytes{instance="a"}', values: 30x90}
      - {series: 'reins_disk_reserve_bytes{instance="a"}', values: 10x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="a"}', values: 1x9 0x80}
      - {series: 'reins_config_digest{job="a", instance="a"}', values: 7x9 stale}
      - {series: 'reins_config_digest{job="b", instance="b"}', values: 7x90}
      - {series: 'reins_config_digest{job="c", instance="c"}', values: 8x90}
      - {series: 'process_start_time_seconds{job="b", instance="b"}', values: 0+1x90}
      - {series: 'reins_config_fault{reins_tenant="a"}', values: 1x90}
      - {series: 'reins_config_missing{reins_tenant="a"}', values: 1x90}
      - {series: 'reins_turns_total{reins_tenant="a", reins_stop_reason="failed"}', values: 0+1x90}
      - {series: 'gen_ai_client_operation_duration_seconds_count{reins_backend="main", error_type="overloaded"}', values: 0+9x90}
      - {series: 'rpc_server_call_duration_seconds_count{rpc_method="reins.v1.S/M", rpc_response_status_code="INTERNAL"}', values: 0+99x90}
      - {series: 'rpc_server_call_duration_seconds_count{rpc_method="reins.v1.S/M", rpc_response_status_code="UNAUTHENTICATED"}', values: 0+99x90}
      - {series: 'rpc_server_call_duration_seconds_count{rpc_method="reins.v1.S/M", rpc_response_status_code="RESOURCE_EXHAUSTED"}', values: 0+1x90}
      - {series: 'reins_webhook_delay_seconds{reins_tenant="a", reins_webhook="bot"}', values: 0+60x90}
      - {series: 'reins_webhook_usable{reins_tenant="a", reins_webhook="bot"}', values: 0x90}
      - {series: 'reins_webhook_losses_total{reins_tenant="a", reins_webhook="bot"}', values: 1x90}
      - {series: 'reins_disk_free_bytes{instance="a"}', values: 15x90}
      - {series: 'reins_disk_reserve_bytes{instance="a"}', values: 10x90}
      - {series: 'reins_tenant_disk_bytes{reins_tenant="a"}', values: 95x90}
      - {series: 'reins_tenant_disk_quota_bytes{reins_tenant="a"}', values: 100x90}
      - {series: 'reins_commands_ended_total{reins_cause="memory_reserve"}', values: _x25 1x60}
    promql_expr_test:
      # All but ReinsAbsent.
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{value: 16}]}

  - name: silence raises an alert
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: ReinsAbsent
        eval_time: 6m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: No process of Reins is being scraped.}}]
