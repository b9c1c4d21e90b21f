apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - firmware-rbac.yaml
  - deployment.yaml
  - service.yaml
  - webhooks.yaml
