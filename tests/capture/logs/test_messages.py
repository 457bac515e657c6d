"""Lines as nats-server's source formats them, from 2.9 to 2.15."""

import pytest

from acklake.capture.logs.messages import read_message

S, C, GROUP = "'APP > JOBS'", "'APP > JOBS > worker'", "S-R3F-mC5Xt3UR"
STORE, RAFT = "Filestore [JOBS]", f"RAFT [BXScrY9i - {GROUP}]"
STATE = "{Msgs:4 Bytes:90 FirstSeq:1 FirstTime:2025-01-01 00:00:00 +0000 UTC LastSeq:4 LastTime:2025-01-01}"
META = '"/data/jetstream/APP/streams/JOBS/meta.inf"'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Restored 1,234,567 messages for stream {S} in 9ms", "restored APP JOBS 1234567"),
        ("Restored 0 messages for stream 'my team > JOBS'", "restored my team JOBS 0"),
        (f"{STORE} Stream state outdated, found extra blocks, will rebuild", "index_rebuilt JOBS"),
        (f"{STORE} Stream state detected prior state, could not locate msg block 3", "block_missing JOBS"),
        (f"Filestore [{GROUP}] indexCacheBuf corrupt record state: dlen 9", f"corruption {GROUP} a corrupt record"),
        (f"{STORE} indexCacheBuf corrupt state in /d/1.blk: mb.first 9 mb.last 2", "corruption JOBS a corrupt record"),
        (f"{STORE} loadBlock error: message block data missing", "corruption JOBS message block data missing"),
        (f"{STORE} Stream state too short (0 bytes)", "corruption JOBS a corrupt index"),
        (f"{RAFT} Corrupt WAL, will truncate", f"corruption {GROUP} a corrupt log"),
        (f"{RAFT} Got an error loading 7 index: no message found - will reset", f"corruption {GROUP} a corrupt log"),
        ("RAFT [44jzkV9D - _meta_] Snapshot corrupt, too short", "corruption _meta_ a corrupt snapshot"),
        (
            f"Received an error looking up message with sequence 9 for consumer {C}: malformed or corrupt message",
            "corruption APP JOBS worker malformed or corrupt message",
        ),
        (f"Received an error looking up message with sequence 9 for consumer {C}: store is closed", None),
        ('Error recreating stream "JOBS": insufficient storage resources available', "recovery_failed JOBS insuff"),
        (f'Stream metafile {META}: checksums do not match "a" vs "b"', "recovery_failed JOBS its settings fail"),
        (f"Missing stream metafile for {META}", "recovery_failed JOBS its settings cannot"),
        (f"Resetting stream cluster state for {S}", "reset APP JOBS"),
        (f"Detected bad stream state, resetting {S}", "reset APP JOBS"),
        (f"{RAFT} Resetting WAL state", f"raft_reset {GROUP}"),
        (f"{RAFT} Detected another leader with higher term, will stepdown", None),
        (f"Catchup for stream {S} resetting first sequence: 7 on catchup request", None),
        (f"Detected orphaned stream {S}, will cleanup", "orphan_cleanup APP JOBS"),
        (f"Detected orphaned durable consumer {C}, will cleanup", "consumer_cleanup APP JOBS worker"),
        (
            f"Detected consumer {C} ack floor 9 is ahead of stream's last sequence 4",
            "consumer_ahead APP JOBS worker 9 4",
        ),
        (f"JetStream consumer {C} ACK sequence 9 past last stream sequence of 0", "consumer_ahead APP JOBS worker 9 0"),
        (
            f"Catchup for stream {S} completed, but requested sequence 9 was larger then current state: {STATE}",
            "follower_ahead APP JOBS 9 4",
        ),
        (
            f"{RAFT} Critical write error: write /d/1.blk: no space left on device",
            f"write_failed {GROUP} no space left",
        ),
        (f"JetStream failed to store a msg on stream {S}: hunter2", "write_failed APP JOBS"),
        (f"JetStream failed to store a msg on stream {S}: maximum messages exceeded", None),
        (f"{RAFT} Error storing entry to WAL: store is closed", None),
        ("JetStream out of File resources, will be DISABLED", "write_failed out of space"),
        ("JetStream out of resources, will be DISABLED", "write_failed out of space"),
        ("JetStream out of space, will be DISABLED", "write_failed out of space"),
        (f"JetStream cluster consumer {C} has NO quorum, stalled.", "quorum_lost APP JOBS worker"),
        (f"Error applying entries to {S}: last sequence mismatch", "catchup_failed APP JOBS last sequence mismatch"),
        (f"Error applying stream entries to {S}: catchup stalled", "catchup_failed APP JOBS catchup stalled"),
        (f'Healthcheck failed: "Detected orphaned stream {S}, will cleanup"', None),
    ],
)
def test_a_line_gives_its_kind_names_and_numbers(text, expected):
    message = read_message(text)
    told = message and " ".join(str(field) for field in (*message.subject, *message[1:]) if field is not None)
    assert told == expected or (message.subject.detail and told.startswith(expected))
