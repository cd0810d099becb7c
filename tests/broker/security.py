"""Throwaway certificates and accounts for a cluster's TLS and SASL listeners."""

USERNAME = "tester"
PASSWORD = "dummy-password"
KEY_PASSWORD = "dummy-key-password"
SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
# Listener name to protocol. MUTUAL_TLS also demands a client certificate.
LISTENERS = {
    "SSL": "SSL",
    "MUTUAL_TLS": "SSL",
    "SASL_PLAINTEXT": "SASL_PLAINTEXT",
    "SASL_SSL": "SASL_SSL",
}


class Security:
    def __init__(self, directory):
        import trustme  # benchmarks use the broker without it
        from cryptography.hazmat.primitives import serialization

        self.ca_file = directory / "ca.pem"
        self.cert_file = directory / "client.pem"
        self.key_file = directory / "client.key"  # encrypted with KEY_PASSWORD
        self.server_file = directory / "server.pem"

        def pkcs8(certificate, encryption):
            key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
            pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
            return key.private_bytes(pem, layout, encryption)

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        server = authority.issue_cert("127.0.0.1")
        server_key = pkcs8(server, serialization.NoEncryption())
        self.server_file.write_bytes(server_key + server.cert_chain_pems[0].bytes())
        client = authority.issue_cert("client.test")
        client.cert_chain_pems[0].write_to_path(self.cert_file)
        encryption = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
        self.key_file.write_bytes(pkcs8(client, encryption))

    def properties(self):
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.server_file,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mutual_tls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM_MECHANISMS]),
        }
        package = "org.apache.kafka.common.security"
        plain = f'{package}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        scram = f"{package}.scram.ScramLoginModule required;"
        for listener in ("sasl_plaintext", "sasl_ssl"):
            properties[f"listener.name.{listener}.plain.sasl.jaas.config"] = plain
            for mechanism in SCRAM_MECHANISMS:
                properties[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = scram
        return properties

    def format_arguments(self):
        return [f"--add-scram={m}=[name={USERNAME},password={PASSWORD}]" for m in SCRAM_MECHANISMS]
