from ctview.cli.main import main

main()
