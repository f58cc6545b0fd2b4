# `jobtop metrics` on every node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jobtop
  labels:
    app.kubernetes.io/name: jobtop
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jobtop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobtop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9784"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: jobtop
          image: registry.example.com/jobtop:latest # your own, built from Containerfile
          command: [jobtop, metrics, --listen, "0.0.0.0:9784", --interval, "5"]
          env:
            - name: JOBTOP_READ_ONLY # it also holds for `kubectl exec` into this pod
              value: "1"
            # With NVIDIA's container runtime, these bring in NVML without claiming a GPU.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
          ports:
            - name: metrics
              containerPort: 9784
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            # A privileged container shares the node's cgroup namespace, so that other pods' limits can be read.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # On cgroup v1, even a privileged container has only its own cgroup mounted.
            - name: cgroups
              mountPath: /host/cgroup
              readOnly: true
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
