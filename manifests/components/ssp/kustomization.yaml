# Defaults and validates SSPs, and validates the part of a HyperConverged that its SSP is derived from.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhooks=ssp}
