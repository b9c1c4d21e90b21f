# Keeps the CertificateRequests of Hive's ClusterDeployments, and checks both kinds.
# Read docs/certificates.md before taking over from upstream.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhooks.yaml
patches:
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhooks=certificates}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=certificates}
