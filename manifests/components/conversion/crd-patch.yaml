# Points a CRD at /convert, and changes nothing else in it. Both `kubectl patch --type=json` and kustomize take it.
- op: add
  path: /spec/conversion
  value:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: portcullis-system, name: portcullis, path: /convert, port: 443}
