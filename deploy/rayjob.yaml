# Needs the KubeRay operator in version 1.5.1 or later (for authOptions), the image of deploy/Dockerfile where the
# cluster can pull it, and a PersistentVolumeClaim named coseed-studies for your study and its results.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: coseed
spec:
  # A retry gets a new cluster, and goes on where the last one stopped.
  entrypoint: >-
    bash -c 'if [ -e results/cluster/study.json ];
    then coseed resume results/cluster --address auto;
    else coseed run ts-marl --out results/cluster --address auto; fi'
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams:
        num-cpus: "0"  # keeps teams off the head
      template:
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
          containers:
            - name: head
              image: coseed:0.1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: studies, mountPath: /studies}
          volumes:
            - name: studies
              persistentVolumeClaim:
                claimName: coseed-studies
    workerGroupSpecs:
      - groupName: teams
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            securityContext:
              runAsNonRoot: true
            containers:
              - name: worker
                image: coseed:0.1.0
                resources:
                  limits: {cpu: "4", memory: 4Gi}
