# Every process reads these, and the credentials in a Secret that is also named streamlr.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamlr
data:
  STREAMLR_BOOTSTRAP_SERVERS: kafka:9092
  STREAMLR_TOPIC: rides
  # Set this before applying fleet/, and restart the trainer.
  STREAMLR_UPDATES_TOPIC: ""
  STREAMLR_CHECKPOINTS: s3://your-bucket/rides
  STREAMLR_HOST: 0.0.0.0
  STREAMLR_PORT: "8000"
  STREAMLR_LOG_FORMAT: json
  AWS_REGION: us-east-1
