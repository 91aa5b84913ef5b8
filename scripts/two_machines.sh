#!/bin/sh
# Trains across two network namespaces, over TCP, and compares the result with one process's. Each namespace has
# its own host name and working folder. It needs root, iproute2, NumPy and `make mpi`.
#
# usage: scripts/two_machines.sh [TRAINER]
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
trainer=$(realpath "${1:-$root/build/trainer}")
python=${PYTHON:-/usr/bin/python3}
near=trainer-$$-near far=trainer-$$-far subnet=192.0.2
work=$(mktemp -d)
trap 'ip netns delete "$near"; ip netns delete "$far"; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

# The two reach each other and nothing else.
ip netns add "$near"
ip netns add "$far"
ip -n "$near" link add wire type veth peer name wire netns "$far"
ip -n "$near" address add "$subnet.1/24" dev wire
ip -n "$far" address add "$subnet.2/24" dev wire
for space in "$near" "$far"; do
    ip -n "$space" link set lo up
    ip -n "$space" link set wire up
done

# In place of ssh.
cat >"$work/enter" <<END
#!/bin/sh
shift
exec ip netns exec $far unshare --uts sh -c "hostname far; \$*"
END
chmod +x "$work/enter"

mkdir "$work/near" "$work/far"
cd "$work/near"
export PYTHONPATH="$root/tests/e2e" PYTHONDONTWRITEBYTECODE=1 TRAINER_DATA="$work/data"
"$python" - <<'END'
from support import clusters, npy_data, write_config

model = [{"dense": 600}, "tanh", {"dropout": 0.2}, {"dense": 600}, "tanh", {"dense": 600}, {"dense": "$classes"}]
optimizer = {"type": "sgd", "lr": 0.01, "momentum": 0.9}
write_config(data=npy_data(*clusters(400)), model=model, optimizer=optimizer, epochs=3, threads=1, device="cpu")
END
cp net.yaml x.npy y.npy ../far

sent() {
    ip netns exec "$far" cat /sys/class/net/wire/statistics/tx_bytes
}

"$trainer" run net.yaml --out alone
before=$(sent)
ip netns exec "$near" unshare --uts sh -c 'hostname near; exec "$@"' sh \
    mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$work/enter" --mca pml ob1 --mca btl self,tcp \
    --mca oob_tcp_if_include wire --mca btl_tcp_if_include wire \
    -n 1 --host "$subnet.1" "$trainer" run net.yaml --out together : \
    -n 1 --host "$subnet.2" --wdir "$work/far" "$trainer" run net.yaml --out together
echo "The second machine sent $(($(sent) - before)) bytes."
test ! -e ../far/together

"$python" - <<'END'
from support import assert_same_weights, read_weights

found, expected = read_weights("together"), read_weights("alone")
assert_same_weights(found, expected, 1e-5)
print(f"The weights match one process's to {max(abs(found[name] - expected[name]).max() for name in found):.1e}.")
END
