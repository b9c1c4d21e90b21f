# Gives each Node a UUID for Dell's csi-baremetal, and checks its records.
# Read docs/nodes.md before taking over from upstream.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhooks=nodes}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=nodes}
