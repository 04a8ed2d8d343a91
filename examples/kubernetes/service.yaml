# Plain HTTP inside the cluster. Point your Ingress or Gateway, with TLS, at it; it needs no session affinity.
apiVersion: v1
kind: Service
metadata:
  name: skillpack
spec:
  selector: {app.kubernetes.io/name: skillpack}
  ports:
    - {name: http, port: 80, targetPort: http}
