# Generated from the webhook table: UPDATE_GENERATED=1 cargo test --test repository
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portcullis-nodes
  labels: {app.kubernetes.io/name: portcullis}
webhooks:
  - name: nodes.v1.csi-baremetal.dell.com.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-csi-baremetal-dell-com-v1-node
    rules:
      - apiGroups: [csi-baremetal.dell.com]
        apiVersions: [v1]
        resources: [nodes]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec
  - name: advice.nodes.v1.csi-baremetal.dell.com.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-csi-baremetal-dell-com-v1-node
    rules:
      - apiGroups: [csi-baremetal.dell.com]
        apiVersions: [v1]
        resources: [nodes]
        operations: [DELETE]
    matchPolicy: Exact
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 10
