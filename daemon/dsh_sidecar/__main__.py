from dsh_sidecar.cli.main import main

main()
