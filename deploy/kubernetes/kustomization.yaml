# deploy/make-secrets deploy/kubernetes NAME
# kubectl apply -k deploy/kubernetes
#
# PostgreSQL and NATS are yours to provide: set their addresses and credentials
# in reins.toml, secrets/session.env and secrets/nats.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reins

resources:
  - namespace.yaml
  - session.yaml
  - policy.yaml
  - dispatch.yaml
  - driver.yaml
  - network.yaml

images:
  - name: reins
    newName: registry.example.com/reins
    newTag: latest

configMapGenerator:
  - name: reins
    files: [reins.toml]
    # Under a fixed name, a change reaches running pods, which reload it.
    options: {disableNameSuffixHash: true}
  - name: tenants
    files: [tenants.d/example.toml]
    options: {disableNameSuffixHash: true}

secretGenerator:
  - name: service-tls
    files: [secrets/ca.crt, secrets/service.crt, secrets/service.key]
  - name: api-tls
    files: [secrets/api.crt, secrets/api.key]
  - name: local-key
    files: [secrets/local.key]
  - name: policy-key
    files: [secrets/policy.key]
  - name: session-env
    envs: [secrets/session.env]
  - name: nats-env
    envs: [secrets/nats.env]
