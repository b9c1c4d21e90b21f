# Generated from the webhook table: UPDATE_GENERATED=1 cargo test --test repository
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portcullis-certificates
  labels: {app.kubernetes.io/name: portcullis}
webhooks:
  - name: clusterdeployments.v1.hive.openshift.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-hive-openshift-io-v1-clusterdeployment
    rules:
      - apiGroups: [hive.openshift.io]
        apiVersions: [v1]
        resources: [clusterdeployments]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: is-managed
        expression: |-
          object.metadata.?labels[?'api.openshift.com/managed'].orValue('') == 'true' &&
          object.metadata.?annotations[?'managed.openshift.com/fake'].orValue('') != 'true' &&
          !has(object.metadata.deletionTimestamp)
      - name: changes-certificates
        expression: |-
          oldObject == null ||
          oldObject.metadata.?labels[?'api.openshift.com/managed'].orValue('') != 'true' ||
          ['managed.openshift.com/fake', 'hive.openshift.io/relocate'].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
          ['certificateBundles', 'controlPlaneConfig', 'ingress', 'clusterName', 'baseDomain', 'platform'].exists(field,
            object.?spec[?field] != oldObject.?spec[?field])
  - name: certificaterequests.v1alpha1.certman.managed.openshift.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-certman-managed-openshift-io-v1alpha1-certificaterequest
    rules:
      - apiGroups: [certman.managed.openshift.io]
        apiVersions: [v1alpha1]
        resources: [certificaterequests]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec
