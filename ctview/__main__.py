from ctview.model.collector import collector_paused

with collector_paused():
    from ctview.cli.main import main

if __name__ == "__main__":
    main()
