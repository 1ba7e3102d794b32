# The same app before and after the move, on one table.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-before
spec:
  replicas: 1
  selector:
    matchLabels: {app: orders-before}
  template:
    metadata:
      labels:
        app: orders-before
    spec:
      containers:
        - name: app
          image: snowlease.local/orders-spring:example
          command: [java, -Xmx64m, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", -jar, /app/orders-before.jar]
          envFrom:
            - secretRef: {name: orders-database}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-after
spec:
  replicas: 1
  selector:
    matchLabels: {app: orders-after}
  template:
    metadata:
      labels:
        app: orders-after
        snowlease.dev/pool: default
    spec:
      containers:
        - name: app
          image: snowlease.local/orders-spring:example
          command: [java, -Xmx64m, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", -jar, /app/orders-after.jar]
          envFrom:
            - secretRef: {name: orders-database}
