# Generated from the webhook table: UPDATE_GENERATED=1 cargo test --test repository
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portcullis-firmware
  labels: {app.kubernetes.io/name: portcullis}
webhooks:
  - name: hostfirmwaresettings.v1alpha1.metal3.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-metal3-io-v1alpha1-hostfirmwaresettings
    rules:
      - apiGroups: [metal3.io]
        apiVersions: [v1alpha1]
        resources: [hostfirmwaresettings]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: adds-or-changes-settings
        expression: |-
          (has(object.spec) && has(object.spec.settings) && object.spec.settings.exists(name,
            oldObject == null || !has(oldObject.spec) || !has(oldObject.spec.settings) ||
            !(name in oldObject.spec.settings) || oldObject.spec.settings[name] != object.spec.settings[name])) ||
          (has(object.metadata.annotations) && 'portcullis/schema' in object.metadata.annotations && (
            oldObject == null || !has(oldObject.metadata.annotations) ||
            !('portcullis/schema' in oldObject.metadata.annotations) ||
            oldObject.metadata.annotations['portcullis/schema'] != object.metadata.annotations['portcullis/schema']))
