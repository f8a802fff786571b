# The same on a Ray cluster that KubeRay starts for the job. Only the head needs the data; every node needs the bundle.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mc2f-rescore
spec:
  entrypoint: mc2f rescore /data/input --out /data/scored.parquet --bundle /opt/bundle --engine ray --ray-address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 2
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          containers:
            - name: head
              image: mc2f:ray
              resources:
                limits: {cpu: "2", memory: 6Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: mc2f-data}}
    workerGroupSpecs:
      - groupName: scorers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            enableServiceLinks: false
            securityContext: {runAsNonRoot: true, runAsUser: 10001}
            containers:
              - name: worker
                image: mc2f:ray
                resources:
                  limits: {cpu: "4", memory: 8Gi}
