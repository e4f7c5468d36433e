#!/usr/bin/env python3
"""Time what the race does not, on the race's cores: each algorithm and key source, many routes, keys and
connections, large bodies, a new connection per request, a port with no policy, and gRPC.

  paths.py [--seconds 3] [--rounds 3] [GROUP or ROW ...]

Each row is given as a share of the first in its group. Needs what race.py does, and h2load (nghttp2-client).
"""
import argparse, json, os, re, subprocess, sys, tempfile, time

sys.dont_write_bytecode = True
import race
from race import BACKEND, PORT, write

HERE = os.path.dirname(os.path.realpath(__file__))
KEYS, COUNT, MIB = 10_000, 100_000, 1 << 20
KEY = '"key-" .. i'


def request(path='"/api/items/42?page=1"', method="GET", body="nil", **headers):
    fields = {"X-Key": KEY, "User-Agent": '"race/1.0"', "Accept": '"application/json"'} | {k.replace("_", "-"): v for k, v in headers.items()}
    return f'wrk.format("{method}", {path}, {{' + ", ".join(f'["{k}"] = {v}' for k, v in fields.items()) + f"}}, {body})"


def policy(name, routes, service="app", **spec):
    return json.dumps({"apiVersion": "weir.dev/v1alpha1", "kind": "RateLimitPolicy", "metadata": {"name": name},
                       "spec": {"targetRefs": [{"name": service}], "routes": routes} | spec})


def route(name="api", path="/api/*", **limit):
    limit = {"by": ["header.X-Key"], "count": COUNT, "period": "1m"} | limit
    return {"name": name, "path": path, "limits": [{k: v for k, v in limit.items() if v is not None}]}


def weir(spec={}, others=0, **limit):
    def command(work, _):
        unmatched = [route(f"r{i}", f"/api/v{i}/{{id}}") for i in range(others)]
        documents = [policy("bench", [route(**limit)], **spec)] + [policy(f"p{i}", unmatched[i:i + 64]) for i in range(0, others, 64)]
        write(work, "policy.yaml", "".join(f"---\n{document}\n" for document in documents))
        return f"{HERE}/weir"
    return command


def load(keys=KEYS, connections=64, text=request()):
    def measure(work, seconds):
        race.wrk(work, keys, connections, 1, text)  # fills caches, as in a service that has been up for a while
        return race.wrk(work, keys, connections, seconds, text)
    return measure


def with_policy_gone(work, seconds):
    write(work, "policy.yaml", policy("bench", [route()], service="other"))
    time.sleep(1.5)
    return load()(work, seconds)


def grpc(size, keys=1):
    def measure(work, seconds):
        with open(f"{work}/message", "wb") as f:
            f.write(b"\0" + size.to_bytes(4, "big") + bytes(size))
        uris = write(work, "uris", "".join(f"http://127.0.0.1:{PORT}/api/grpc/Get{i}\n" for i in range(keys)))
        out = subprocess.check_output(["taskset", "-c", "1", "h2load", "-c4", "-m16", f"-D{seconds}", "-d", f"{work}/message", "-i", uris,
                                       "-H", "content-type: application/grpc", "-H", "te: trailers", "-H", "x-key: key-1"], text=True)
        done, good = map(int, re.search(r"(\d+) done, (\d+) succeeded", out).groups())
        return {"req/s": good / seconds, "refused %": 100 - 100 * good / max(done, 1)}
    return measure


def over_h2(peer, file, edits):
    """A peer of the race, with HTTP/2 on both sides."""
    def command(work, _):
        line, text = peer(work, 60_000_000), open(f"{work}/{file}").read()
        for old, new in edits.items():
            text = text.replace(old, new)
        write(work, file, text)
        return line
    return command


def unbuffered_nginx(work, count):
    line, text = race.nginx_local(work, count), open(f"{work}/nginx.conf").read()
    write(work, "nginx.conf", text.replace("http {", "http { client_max_body_size 0; proxy_request_buffering off; proxy_max_temp_file_size 0;"))
    return line


def backends(work):
    for name, content in {"1": bytes(MIB), "10": bytes(10 * MIB)}.items():
        with open(f"{work}/{name}", "wb") as f:
            f.write(content)
    os.chmod(work, 0o755)
    common = f"output_buffers 2 256k; open_file_cache max=10; client_max_body_size 0; root {work};"
    http1 = f"""{common} server {{ listen 127.0.0.1:{BACKEND} backlog=4096; location / {{ return 200 "ok"; }}
      location /api/file/ {{ alias {work}/; }} location /api/usage {{ return 200 '{{"text": "ok", "usage": {{"total": 3}}}}'; }}
      location /api/sink {{ content_by_lua_block {{ local body = ngx.req.socket() while body:receiveany(65536) do end ngx.print("ok") }} }} }}"""
    http2 = f"""{common} server {{ listen 127.0.0.1:{BACKEND} http2; client_body_buffer_size 64k; default_type application/grpc;
      location / {{ add_trailer grpc-status 0; content_by_lua_block {{ ngx.req.read_body() ngx.print(string.char(0, 0, 0, 0, 2), "ok") }} }} }}"""
    return http1, http2


def groups(work):
    key_set, *tokens = subprocess.check_output(["go", "run", "./tokens"], cwd=HERE, text=True).splitlines()
    table = write(work, "tokens.lua", "return {" + ",".join(f'"Bearer {token}"' for token in tokens) + "}")
    bearer = request(Authorization=f'(function() tokens = tokens or dofile("{table}") return tokens[i] end)()')
    document = lambda padding: request(method="POST", body=f"""'{{"text": "' .. string.rep("x", {padding}) .. '", "user": "' .. {KEY} .. '"}}'""")
    proxied = {"clientIP": {"source": "Header", "trustedProxies": {"cidrs": ["127.0.0.0/8"]}}}
    verified = {"jwt": {"issuer": "bench", "audiences": ["app"], "jwks": key_set}}
    beside_nginx = lambda measure: {"nginx-local": (unbuffered_nginx, measure), "weir": (weir(), measure)}
    download = lambda size: load(100, 8, request(f'"/api/file/{size}"'))
    upload = lambda size: load(2, 8, request('"/api/sink"', "POST", f'string.rep("x", {size * MIB})'))
    haproxy = over_h2(race.haproxy_local, "haproxy.cfg", {f":{PORT}": f":{PORT} proto h2", f":{BACKEND}": f":{BACKEND} proto h2"})
    traefik = over_h2(race.traefik_redis, "routes.yaml", {"http://": "h2c://"})
    beside_h2 = lambda size: {"haproxy-local": (haproxy, grpc(size)), "traefik-redis": (traefik, grpc(size)),
                              "weir": (weir(count=60_000_000), grpc(size)), "weir, 10,000 keys": (weir(by=["path"]), grpc(size, KEYS))}
    return {
        "limits": {
            "FixedWindow by header": (weir(), load()),
            "SlidingWindow": (weir(algorithm="SlidingWindow"), load()),
            "TokenBucket": (weir(algorithm="TokenBucket", count=100, burst=COUNT), load()),
            "LeakyBucket": (weir(algorithm="LeakyBucket", period="1s", maxDelay="1s"), load()),
            "Concurrency": (weir(algorithm="Concurrency", period=None), load()),
            "scope Pod": (weir(scope="Pod"), load()),
            "countOnly and ban": (weir(countOnly=[401], ban={"duration": "1m"}), load()),
            "cost from the response": (weir(cost={"fromResponse": "body.usage.total"}), load(text=request('"/api/usage"'))),
            "by query": (weir(by=["query.key"]), load(text=request(f'"/api/items/42?page=1&key=" .. {KEY}'))),
            "by cookie": (weir(by=["cookie.id"]), load(text=request(Cookie=f'"theme=dark; id=" .. {KEY}'))),
            "by param": (weir(by=["param.id"], path="/api/items/{id}"), load(text=request(f'"/api/items/" .. {KEY}'))),
            "by path and method": (weir(by=["path", "method"]), load(text=request(f'"/api/items/" .. {KEY}'))),
            "by host": (weir(by=["host"]), load(text=request(Host=f'{KEY} .. ".example"'))),
            "by client address": (weir(proxied, keyType="IP", by=None), load(text=request(X_Forwarded_For='"198.18." .. math.floor(i / 256) .. "." .. i % 256'))),
            "by caller and header": (weir(by=["header.X-Key"], overrides=[{"when": {"caller.namespace": ["shop"]}, "count": 2 * COUNT}]), load()),
            "by bearer": (weir(by=["bearer"]), load(text=bearer)),
            "by jwt": (weir(verified, by=["jwt.sub"]), load(text=bearer)),
            "by body, 1 KiB": (weir(by=["body.user"]), load(text=document(1000))),
            "by body, 10 KiB": (weir(by=["body.user"]), load(text=document(10_000))),
        },
        "sizes": {
            "1 route": (weir(), load()),
            "640 routes": (weir(others=639), load()),
            "6,400 routes": (weir(others=6399), load()),
            "1,000,000 keys": (weir(), load(1_000_000)),
            "640 connections": (weir(), load(connections=640)),
            "no policy": (weir(), with_policy_gone),
        },
        "new connections": beside_nginx(load(text=request(Connection='"close"'))),
        "1 MiB down": beside_nginx(download(1)), "10 MiB down": beside_nginx(download(10)),
        "1 MiB up": beside_nginx(upload(1)), "10 MiB up": beside_nginx(upload(10)),
        "gRPC, 100 B": beside_h2(100), "gRPC, 10 KiB": beside_h2(10 << 10),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("only", nargs="*")
    args = parser.parse_args()
    race.isolate()
    with tempfile.TemporaryDirectory() as work:
        http1, http2 = backends(work)
        for group, rows in groups(work).items():
            rows = {name: row for name, row in rows.items() if not args.only or group in args.only or name in args.only}
            if not rows:
                continue
            backend = race.start(race.nginx(work, http2 if group.startswith("gRPC") else http1, race.LUA_MODULES), 1, BACKEND)
            try:
                runs = {name: [] for name in rows}
                for _ in range(args.rounds):
                    for name, (command, measure) in rows.items():
                        runs[name].append(race.heat(command, COUNT, lambda work: measure(work, args.seconds)))
            finally:
                race.stop(backend)
            results = {name: race.medians(results) for name, results in runs.items()}
            first = next(iter(results.values()))["req/s"]
            for name, result in results.items():
                cost = f"{result['cpu us/req']:9.1f} cpu us/req" if "cpu us/req" in result else ""
                fault = f"  INVALID: {result['refused %']:.1f}% failed" if result["refused %"] > 0 else ""
                print(f"{group:17}{name:25}{result['req/s']:9.0f} req/s {result['req/s'] / first:6.0%}{cost}{fault}", flush=True)


main()
