# Generated from the webhook table: UPDATE_GENERATED=1 cargo test --test repository
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: portcullis-ssp
  labels: {app.kubernetes.io/name: portcullis}
webhooks:
  - name: ssps.v1beta3.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /mutate-ssp-kubevirt-io-v1beta3-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta3]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: is-not-being-deleted
        expression: |-
          !has(object.metadata.deletionTimestamp)
  - name: ssps.v1beta2.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /mutate-ssp-kubevirt-io-v1beta2-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta2]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: is-not-being-deleted
        expression: |-
          !has(object.metadata.deletionTimestamp)
  - name: ssps.v1beta1.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /mutate-ssp-kubevirt-io-v1beta1-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta1]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: is-not-being-deleted
        expression: |-
          !has(object.metadata.deletionTimestamp)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portcullis-ssp
  labels: {app.kubernetes.io/name: portcullis}
webhooks:
  - name: ssps.v1beta3.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-ssp-kubevirt-io-v1beta3-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta3]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec-or-annotations
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?annotations != oldObject.metadata.?annotations
  - name: ssps.v1beta2.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-ssp-kubevirt-io-v1beta2-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta2]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec-or-annotations
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?annotations != oldObject.metadata.?annotations
  - name: ssps.v1beta1.ssp.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-ssp-kubevirt-io-v1beta1-ssp
    rules:
      - apiGroups: [ssp.kubevirt.io]
        apiVersions: [v1beta1]
        resources: [ssps]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec-or-annotations
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?annotations != oldObject.metadata.?annotations
  - name: hyperconvergeds.v1.hco.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-hco-kubevirt-io-v1-hyperconverged
    rules:
      - apiGroups: [hco.kubevirt.io]
        apiVersions: [v1]
        resources: [hyperconvergeds]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec-or-annotations
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?annotations != oldObject.metadata.?annotations
  - name: hyperconvergeds.v1beta1.hco.kubevirt.io.portcullis
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: portcullis-system
        name: portcullis
        path: /validate-hco-kubevirt-io-v1beta1-hyperconverged
    rules:
      - apiGroups: [hco.kubevirt.io]
        apiVersions: [v1beta1]
        resources: [hyperconvergeds]
        operations: [CREATE, UPDATE]
    matchPolicy: Exact
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    matchConditions:
      - name: changes-spec-or-annotations
        expression: |-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?annotations != oldObject.metadata.?annotations
