apiVersion: apps/v1
kind: Deployment
metadata:
  name: waybill
  namespace: waybill-system
  labels:
    app.kubernetes.io/name: waybill
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: waybill
  template:
    metadata:
      labels:
        app.kubernetes.io/name: waybill
    spec:
      serviceAccountName: waybill
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: waybill
      # The image names its user. OpenShift refuses a pod that does.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: waybill
        image: registry.example/waybill:latest
        args:
        - run
        - --namespace=$(POD_NAMESPACE)
        - --cache-dir=/var/cache/waybill
        - --leader-elect
        - --health-probe-bind-address=:8081
        - --metrics-bind-address=:8443
        - --metrics-secure
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: MEMORY_LIMIT_MIB
          valueFrom:
            resourceFieldRef:
              resource: limits.memory
              divisor: 1Mi
        # A million bytes for each MiB: Go collects garbage to stay within 95% of the limit.
        - name: GOMEMLIMIT
          value: $(MEMORY_LIMIT_MIB)000000B
        ports:
        - name: https
          containerPort: 8443
        - name: health
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 5
          timeoutSeconds: 5
        # docs/limits.md says what the memory limit has room for.
        resources:
          requests:
            cpu: 50m
            memory: 192Mi
          limits:
            memory: 2Gi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: cache
          mountPath: /var/cache/waybill
      volumes:
      - name: cache
        emptyDir: {}
