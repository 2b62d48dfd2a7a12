def train_model(model, optimizer, loader, scheduler, start_epoch, epochs, it):
    for epoch in range(start_epoch, epochs):
        for batch in loader:
            scheduler.step(it)
            model(batch).backward()
            optimizer.step()
            it += 1
