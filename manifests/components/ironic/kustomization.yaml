# The webhooks and controllers for Ironic and IronicDatabase: see docs/ironic.md.
# The CRDs are left out on purpose. A cluster that has none applies crds/ once, by hand.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhooks=ironic}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=ironic}
