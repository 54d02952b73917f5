"""Publishes one item, waits for its intent, verifies the signature and prints the intent.

    export KAFKA_BROKERS=... "$(intentgate keygen --role subscriber)"
    python publish_and_verify.py support '{"ticket_id": "T1", "order_id": "O1", "text": "It broke."}'
"""

import base64
import json
import os
import sys
import uuid

from confluent_kafka import Consumer, Producer
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def from_base64url(text):
    return base64.urlsafe_b64decode(text + "==")


def public_keys(keys, role):
    """Each key is use.id.material. Only the decider's signature makes an intent genuine."""
    parts = (key.split(".") for key in keys.split(","))
    return {
        key_id: Ed25519PublicKey.from_public_bytes(from_base64url(material))
        for use, key_id, material in parts
        if use == f"verify-{role}"
    }


def is_genuine(keys, topic, key, value, signature):
    head = f"intentgate.v1\n{topic}\n{-1 if key is None else len(key)}\n".encode()
    try:
        key_id, encoded = signature.split(".")
        keys[key_id].verify(from_base64url(encoded), head + (key or b"") + (value or b""))
    except (InvalidSignature, KeyError, ValueError):
        return False
    return True


def main(pipeline, item):
    brokers = {"bootstrap.servers": os.environ["KAFKA_BROKERS"]}
    keys = public_keys(os.environ["INTENTGATE_KEYS"], "decider")

    # Items with the same key are acted on in order. murmur2 places keys as the Java client does.
    producer = Producer({**brokers, "partitioner": "murmur2_random"})
    producer.produce(f"{pipeline}.items", key=item["order_id"], value=json.dumps(item))
    if producer.flush(30):
        sys.exit("Kafka did not acknowledge the item.")

    consumer = Consumer({**brokers, "group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"})
    consumer.subscribe([f"{pipeline}.intents"])
    try:
        while (message := consumer.poll(60)) is not None:
            if message.error():
                sys.exit(str(message.error()))
            signature = dict(message.headers() or []).get("intentgate-signature") or b""
            if not is_genuine(keys, message.topic(), message.key(), message.value(), signature.decode("latin-1")):
                print(f"Ignored a forged record at offset {message.offset()}.", file=sys.stderr)
            elif (intent := json.loads(message.value()))["itemId"] == item["ticket_id"]:
                return print(json.dumps(intent, indent=2))
        sys.exit("No intent came. The item may have been declined or held.")
    finally:
        consumer.close()


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
