//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/test/e2e/traffic"
)

// Of these ports, only the first three belong to the Service that has a policy.
const servers = `
seq 300000 >page
cat >nginx.conf <<EOF
pid /tmp/nginx.pid; events {}
http {
  access_log off; root /tmp;
  client_body_temp_path /tmp/t; proxy_temp_path /tmp/t; fastcgi_temp_path /tmp/t; uwsgi_temp_path /tmp/t; scgi_temp_path /tmp/t;
  server { listen 8080; listen 8081 http2; location = /peer { return 200 \$remote_addr; } }
}
EOF
cat >smtp <<'EOF'
printf '220 ready\r\n'
while read -r line; do printf '250 from the server\r\n'; done
EOF
cp page limited
nginx -e stderr -c /tmp/nginx.conf
python3 -m http.server 8082 &
redis-server --protected-mode no --save '' &
nc -ll -p 2525 -e sh smtp &
wait`

func TestPodServesProgramsThatWeDidNotWrite(t *testing.T) {
	t.Parallel()
	needTheNode(t)
	ns := newNamespace(t, injected)
	programs := ns.newApp("real", 1)
	withNodePrograms(&programs.deployment.Spec.Template.Spec, servers)
	programs.service.Spec.Ports = append(programs.service.Spec.Ports, corev1.ServicePort{Name: "h2", Port: 8081}, corev1.ServicePort{Name: "python", Port: 8082})
	programs.create()
	ns.apply(plainPolicy("real", 3, "1h", patient))
	ns.awaitRollouts()
	ns.awaitEnforced()

	// The clients run on the node, whose address on the pods' network is 10.244.0.1.
	ip := programs.pods()[0].Status.PodIP
	call := func(script string) (string, error) {
		out, err := run("", "sh", "-ec", "curl='curl --silent --show-error --noproxy "+ip+" --max-time 30'\n"+strings.ReplaceAll(script, "POD", ip))
		return strings.Join(strings.Fields(out), " "), err
	}
	eventually(t, "every server", func() error {
		_, err := call("$curl POD:8082 smtp://POD:2525; redis-cli -h POD ping")
		return err
	})
	page, err := call("seq 300000 | cksum")
	must(t, err)
	const status = `-o /dev/null -w '%{http_code} '`
	for _, step := range []struct{ script, want string }{
		{"$curl POD:8080/peer", "10.244.0.1"},
		{"nghttp http://POD:8081/peer", "10.244.0.1"},
		{"$curl POD:8080/page | cksum", page},
		{"$curl --http1.0 POD:8082/page | cksum", page},
		{"nghttp http://POD:8081/page | cksum", page},
		{"$curl --range 2-2 POD:8080/page", "2"},
		{"$curl --head " + status + " POD:8080/page --next --head " + status + " POD:8082/page", "200 200"},
		{"$curl POD:8080/limited | cksum; $curl POD:8082/limited | cksum; nghttp http://POD:8081/limited | cksum", page + " " + page + " " + page},
		{"$curl " + status + " POD:8080/limited; $curl " + status + " POD:8082/limited", "429 429"},
		{"nghttp --verbose http://POD:8081/limited | grep -o ':status: .*'", ":status: 429"},
		{"redis-cli -h POD set key value; redis-cli -h POD get key", "OK value"},
		{"seq 300000 | redis-cli -h POD -x set page >/dev/null; redis-cli -h POD get page | head -n 300000 | cksum", page},
		{"$curl smtp://POD:2525", "250 from the server"},
	} {
		if got, err := call(step.script); err != nil || got != step.want {
			t.Errorf("%s\ngave %q (%v), want %q", step.script, got, err, step.want)
		}
	}
}

const ingressObjects = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {name: http}}}}]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: traefik}
rules:
- {apiGroups: ["", discovery.k8s.io, networking.k8s.io], resources: [services, secrets, endpointslices, ingresses], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: traefik}
subjects: [{kind: ServiceAccount, name: default}]
`

func TestPodBehindTraefikCountsEachClientApart(t *testing.T) {
	t.Parallel()
	needTheNode(t)
	program, err := exec.LookPath("traefik")
	must(t, err)
	ns, outside := newNamespace(t, injected), newNamespace(t)
	ns.apply(ingressObjects)
	shop, ingress := ns.newApp("shop", 1).create(), ns.newApp("traefik", 1)
	ingress.deployment.Spec.Template.Labels["weir.dev/inject"] = "disabled"
	withNodePrograms(&ingress.deployment.Spec.Template.Spec, fmt.Sprintf("exec %q --global.checkNewVersion=false --entryPoints.web.address=:8080 "+
		"--providers.kubernetesIngress.namespaces=%s --providers.kubernetesIngress.disableClusterScopeResources", program, ns.name), program)
	ingress.create()
	ns.apply(perClientPolicy("shop", "{source: Header, trustedProxies: {namespaces: ["+ns.name+"]}}"))
	first, second := outside.caller("first"), outside.caller("second")
	ns.awaitRollouts()
	ns.awaitEnforced()
	eventually(t, "Traefik's route", func() error {
		if result := first.get(1, ingress.url("/")); result.Statuses[200] == 0 {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})

	ns.expect(first.get(5, ingress.url("/limited")), statuses{200: 3, 429: 2})
	ns.expect(second.get(5, ingress.url("/limited")), statuses{200: 3, 429: 2})
	renamed := traffic.Plan{URLs: append(shop.podURLs("/limited"), ingress.url("/limited")), Header: map[string]string{"X-Forwarded-For": "198.51.100.1"}, Count: 2}
	ns.expect(first.send(renamed), statuses{429: 2})
}
