# Lets the firmware controller read BIOS settings from Ironic itself, and keep the FirmwareSchemas.
# docs/firmware-controller.md shows how to tell it where Ironic is.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - path: deployment.yaml
