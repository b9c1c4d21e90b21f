# Derives the SSP from the HyperConverged. docs/ssp.md shows how to give it the common templates.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - path: deployment.yaml
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=ssp}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --data-import-cron-templates=/etc/portcullis/templates}
