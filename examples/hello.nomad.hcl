# A web service with a health check. Run it with: troupe job run examples/hello.nomad.hcl
job "hello" {
  group "site" {
    network {
      port "http" {}
    }

    update {
      min_healthy_time = "1s"
    }

    service {
      name     = "hello"
      provider = "nomad"
      port     = "http"

      check {
        name     = "alive"
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "1s"
      }
    }

    task "web" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = [
          "-c",
          "cd local && echo \"Hello from $NOMAD_ALLOC_NAME\" > index.html && exec python3 -m http.server --bind $NOMAD_IP_http $NOMAD_PORT_http",
        ]
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
