"""A store under an s3:// URL. The endpoint and credentials come from the AWS_* variables."""
