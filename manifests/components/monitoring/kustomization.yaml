# Scraping and alerts, for a cluster that runs the Prometheus operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scraping.yaml
  - alerts.yaml
