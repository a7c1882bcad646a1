# A pod that sets `runtimeClassName: redoubt` runs in a Redoubt sandbox.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: redoubt
handler: redoubt
